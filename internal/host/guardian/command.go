package guardian

import (
	"context"
	"crypto/rand"
	"os/exec"
	"sync"
	"time"

	"github.com/tflease/tflease/internal/host/proc"
)

// StartCommand starts cmd as the host's own child. If the host dies before
// release is called, the guardian tells the command to terminate, and waits up
// to grace for that before it closes any lease. Call release after cmd.Wait.
//
// The command's environment gains TFLEASE_COMMAND_ID, by which the guardian
// finds it if the host dies before passing on its process ID.
func StartCommand(cmd *exec.Cmd, grace time.Duration) (marker string, release func(), err error) {
	l, err := acquire()
	if err != nil {
		return "", nil, err
	}
	o := order{Kind: guardCommand, ID: lastID.Add(1), Command: commandRecord{Marker: "TFLEASE_COMMAND_ID=" + rand.Text(), Grace: grace}}
	release = sync.OnceFunc(func() {
		_ = l.send(order{Kind: forget, ID: o.ID}) // A dead guardian has forgotten it.
		l.release(context.Background())
	})
	cmd.Env = append(cmd.Environ(), o.Command.Marker)
	if err = l.send(o); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		release()
		return "", nil, err
	}
	o.Command.Process = proc.Identify(cmd.Process.Pid)
	_ = l.send(o) // The command is running, and the plugins report the loss.
	return o.Command.Marker, release, nil
}
