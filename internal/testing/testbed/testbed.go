// Package testbed gives integration tests real programs: Vault, PostgreSQL,
// Terraform, OpenTofu and some providers.
//
// They come from the conda environment that `make integration` installs in the
// checkout's .tools/conda, or from the one that TFLEASE_TOOLS names. A missing
// program fails the test. Servers listen on loopback and end with the test, or
// with the test binary if that is killed.
package testbed

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// workDir is read before any test can change it.
var workDir, _ = os.Getwd()

// prefix returns the environment's folder.
func prefix(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("TFLEASE_TOOLS"); dir != "" {
		if !filepath.IsAbs(dir) {
			t.Fatalf("TFLEASE_TOOLS is %q, but must be absolute: each package's tests run in a different folder", dir)
		}
		return dir
	}
	// The nearest go.mod will not do, since the examples have their own.
	for dir := workDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testing", "testbed")); err == nil {
			return filepath.Join(dir, ".tools", "conda")
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("%s is not in a checkout: set TFLEASE_TOOLS", workDir)
		}
	}
}

// installed returns the last path in the environment that matches pattern.
func installed(t testing.TB, pattern string) string {
	t.Helper()
	root := prefix(t)
	matches, err := fs.Glob(os.DirFS(root), pattern)
	if err != nil || len(matches) == 0 {
		t.Fatalf("%s is missing: run `make integration`, which installs it", filepath.Join(root, pattern))
	}
	return filepath.Join(root, matches[len(matches)-1])
}

// Tool returns the absolute path of a program such as tofu or psql.
func Tool(t testing.TB, name string) string {
	t.Helper()
	return installed(t, "bin/"+name)
}

// PluginDir returns an unpacked mirror of the providers, under registry.terraform.io.
func PluginDir(t testing.TB) string {
	t.Helper()
	return installed(t, "plugins")
}

// Provider returns the absolute path of the binary of hashicorp/name.
func Provider(t testing.TB, name string) string {
	t.Helper()
	platform := runtime.GOOS + "_" + runtime.GOARCH
	return installed(t, "plugins/registry.terraform.io/hashicorp/"+name+"/*/"+platform+"/terraform-provider-"+name+"*")
}

// Environ returns an environment in which a tool reads none of the user's
// settings or credentials, and does not call home.
func Environ(t testing.TB) []string {
	t.Helper()
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "CHECKPOINT_DISABLE=1"}
}
