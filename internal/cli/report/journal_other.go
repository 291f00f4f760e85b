//go:build !linux

package report

import "os"

// IsJournal reports false, because only Linux has systemd's journal.
func IsJournal(*os.File) bool { return false }
