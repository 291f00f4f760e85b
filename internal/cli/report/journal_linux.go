package report

import (
	"fmt"
	"os"
	"syscall"
)

// IsJournal reports whether f leads to systemd's journal, which adds timestamps of
// its own. The variable alone does not say: it is inherited past a redirection.
func IsJournal(f *os.File) bool {
	info, err := f.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}
