// Package tfenv reads the environment as Terraform and OpenTofu do.
package tfenv

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Get gives the value of a variable in environ, or "".
func Get(environ []string, name string) string {
	for _, entry := range slices.Backward(environ) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// DataDir is the folder in which init keeps its work for the root module in dir.
func DataDir(environ []string, dir string) string {
	path := cmp.Or(Get(environ, "TF_DATA_DIR"), ".terraform")
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
