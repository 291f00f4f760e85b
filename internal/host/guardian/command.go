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
// release is called, the guardian ends the command and its descendants as
// [proc.Job.End] does, and keeps the leases open and renewed until they are
// gone. Call release after cmd.Wait.
//
// The marker is the entry TFLEASE_COMMAND_ID, which the command's environment
// gains. It identifies descendants that have lost their parent, and the command
// itself if the host dies before passing on its process ID.
func StartCommand(cmd *exec.Cmd, killAfter time.Duration) (marker string, release func(), err error) {
	l, err := acquire()
	if err != nil {
		return "", nil, err
	}
	id, marker := lastID.Add(1), "TFLEASE_COMMAND_ID="+rand.Text()
	o := order{Kind: guardCommand, ID: id, Command: commandRecord{Job: proc.Job{Marker: marker}, KillAfter: killAfter}}
	release = sync.OnceFunc(func() {
		<-l.unguard(id)
		l.release(context.Background())
	})
	cmd.Env = append(cmd.Environ(), marker)
	err = l.guard(o)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		release()
		return "", nil, err
	}
	o.Command.Job.Root = proc.Identify(cmd.Process.Pid)
	_ = l.guard(o) // The command is running, and the plugins report the loss.
	return marker, release, nil
}
