// Churn tests whether data survives a power cut. Run "churn help".
package main

import (
	"log"
	"os"

	"github.com/churn-project/churn/internal/cli"
	"github.com/churn-project/churn/internal/vm"
)

func main() {
	if vm.IsInit() {
		log.New(os.Stderr, "churn: ", 0).Fatal(vm.Init())
	}
	os.Exit(cli.Main(os.Args))
}
