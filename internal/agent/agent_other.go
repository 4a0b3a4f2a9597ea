//go:build !linux

package agent

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/churn-project/churn/internal/blockdev"
)

func Need() error                                                     { return errors.New("mounting an image needs Linux") }
func Start(context.Context, blockdev.Drive, *os.File) (*Agent, error) { return nil, Need() }
func Serve(io.ReadWriter, string) error                               { return Need() }
func Main()                                                           {}

type Terminal struct{ File *os.File }

func OpenTerminal(func([]byte)) (*Terminal, error) { return nil, Need() }
func (*Terminal) Drain()                           {}
func (*Terminal) Then(func())                      {}
func (*Terminal) Close()                           {}
