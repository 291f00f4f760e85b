package report

import (
	"os"

	"golang.org/x/sys/windows"
)

// obeysEscapes only looks: the command would inherit a changed console mode.
func obeysEscapes(f *os.File) bool {
	var mode uint32
	err := windows.GetConsoleMode(windows.Handle(f.Fd()), &mode)
	return err == nil && mode&windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING != 0
}
