package main

import (
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }
