//go:build !unix

package testbed

import (
	"errors"
	"os"
	"os/exec"
)

// The servers need a Unix shell. These let tests compile elsewhere.

func detach(*exec.Cmd)             {}
func runAs(*exec.Cmd, int, int)    {}
func killGroup(leader *os.Process) { _ = leader.Kill() }
func freeze(int) error             { return errors.ErrUnsupported }
func thaw(int) error               { return errors.ErrUnsupported }
