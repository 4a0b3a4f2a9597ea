package board

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/churn-project/churn/internal/child"
)

// powerLimit is how long a power command may take.
const powerLimit = time.Minute

// power runs a command to its end even if the user says stop: a switch that is
// still moving could undo the last order. It needs no disk, which may be full,
// and whatever the command leaves running can go on writing to the console.
func power(flag, line string, console io.Writer) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	fmt.Fprintf(console, "\n[churn: %s]\n", flag)
	said := child.Tail{Limit: maxOutput}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer output.Close()
		io.Copy(io.MultiWriter(console, &said), output)
	}()
	ctx, stop := context.WithTimeout(context.Background(), powerLimit)
	defer stop()
	cmd := shell(ctx, line)
	cmd.Stdout, cmd.Stderr = input, input
	err = cmd.Run()
	input.Close()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("the %s command was still running after %v", flag, powerLimit)
	}
	select {
	case <-drained:
		return fmt.Errorf("the %s command failed: %w\n%s", flag, err, tail(said.String(), 5))
	case <-time.After(time.Second):
		return fmt.Errorf("the %s command failed: %w", flag, err)
	}
}
