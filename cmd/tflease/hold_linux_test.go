package main

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestHolding has the scripts that mistreat a holder.
func TestHolding(t *testing.T) {
	t.Parallel()
	params := closingScripts(t, "holding")
	params.Cmds["connect"] = positive(1, cmdConnect)
	testscript.Run(t, params)
}

// connect TEXT sends TEXT, in which \n is a newline, to the socket of the script's
// one holder. It then neither reads nor hangs up.
func cmdConnect(ts *testscript.TestScript, args []string) {
	sockets, err := filepath.Glob(filepath.Join(ts.Getenv("TMPDIR"), "tflease-*", "control"))
	if err != nil || len(sockets) != 1 {
		ts.Fatalf("sockets: %q, %v", sockets, err)
	}
	conn, err := net.Dial("unix", sockets[0])
	ts.Check(err)
	ts.Defer(func() { _ = conn.Close() })
	_, err = conn.Write([]byte(strings.ReplaceAll(args[0], `\n`, "\n")))
	ts.Check(err)
}
