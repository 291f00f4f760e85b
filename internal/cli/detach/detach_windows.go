package detach

import (
	"errors"
	"os/exec"
)

var errWindows = errors.New("tflease cannot do that on Windows")

func ownSession(*exec.Cmd) error { return errWindows }

func takeStreams() (*Parent, error) { return nil, errWindows }

func (*Parent) dropStreams() error { return errWindows }
