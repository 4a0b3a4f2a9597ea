// Churn tests whether data survives a power cut. Run "churn help".
package main

import (
	"os"

	"github.com/churn-project/churn/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
