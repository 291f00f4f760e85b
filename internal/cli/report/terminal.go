package report

import (
	"os"

	"golang.org/x/term"
)

// Detect reports whether f is a terminal, and whether it should get colour.
func Detect(f *os.File) (terminal, color bool) {
	terminal = term.IsTerminal(int(f.Fd()))
	return terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && obeysEscapes(f)
}
