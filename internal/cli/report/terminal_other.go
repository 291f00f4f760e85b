//go:build !windows

package report

import "os"

func obeysEscapes(*os.File) bool { return true }
