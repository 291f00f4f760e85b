package guardian

import (
	"errors"
	"os"
	"os/exec"
)

// A fileSocket is always nil: Windows has no SIGPIPE, so no file needs passing.
type fileSocket struct{}

func startWithFileSocket(cmd *exec.Cmd) (*fileSocket, error) { return nil, cmd.Start() }
func inheritFileSocket() *fileSocket                         { return nil }

func (*fileSocket) close()                     {}
func (*fileSocket) send(*os.File) error        { return errors.ErrUnsupported }
func (*fileSocket) receive() (*os.File, error) { return nil, errors.ErrUnsupported }
