package discover

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// A place is one kind of folder that holds providers.
type place struct {
	kind  string
	roots []string
}

// places lists where to look, in order, on the system goos.
func (c Config) places(goos string) []place {
	home := c.Getenv("HOME")
	if goos == "windows" {
		home = c.Getenv("APPDATA")
	}
	return []place{
		{"data folder", []string{filepath.Join(c.DataDir(), "providers")}},
		{"plugin folder", c.PluginDirs},
		{"plugin cache", under(c.inDir(c.cacheDir(goos, home)))},
		{"implied mirror", c.mirrors(goos, home)},
	}
}

func (c Config) mirrors(goos, home string) []string {
	roots := []string{filepath.Join(c.Dir, "terraform.d", "plugins")}
	if goos == "windows" {
		return slices.Concat(roots, under(home, "terraform.d", "plugins"), under(home, "HashiCorp", "Terraform", "plugins"))
	}
	roots = append(roots, under(home, ".terraform.d", "plugins")...)
	if goos == "darwin" {
		const support = "Library/Application Support/io.terraform/plugins"
		return slices.Concat(roots, under(home, support), under("/", support), under(c.Getenv("XDG_DATA_HOME"), "opentofu", "plugins"))
	}
	dataHome := under(c.Getenv("XDG_DATA_HOME"))
	if dataHome == nil {
		dataHome = under(home, ".local", "share")
	}
	for _, dir := range dataHome {
		roots = slices.Concat(roots, under(dir, "terraform", "plugins"), under(dir, "opentofu", "plugins"))
	}
	for dir := range strings.SplitSeq(cmp.Or(c.Getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share"), ":") {
		roots = append(roots, under(dir, "terraform", "plugins")...)
	}
	return roots
}

// The CLI configuration is in HCL 1 and holds credentials. Only this setting is taken from it.
var cacheSetting = regexp.MustCompile(`(?m)^[ \t]*plugin_cache_dir[ \t]*=[ \t]*"([^"\n]*)"`)

func (c Config) cacheDir(goos, home string) string {
	if dir := c.Getenv("TF_PLUGIN_CACHE_DIR"); dir != "" {
		return dir
	}
	files := under(c.Getenv("TF_CLI_CONFIG_FILE"))
	switch {
	case files != nil:
	case goos == "windows":
		files = append(under(home, "terraform.rc"), under(home, "tofu.rc")...)
	default:
		files = append(under(home, ".terraformrc"), under(home, ".tofurc")...)
	}
	for _, file := range files {
		if regularFile(file) != nil {
			continue
		}
		src, _ := c.Read(file) // without it there is only one place fewer
		if m := cacheSetting.FindSubmatch(src); m != nil {
			return os.Expand(strings.ReplaceAll(string(m[1]), `\\`, `\`), c.Getenv)
		}
	}
	return ""
}

// under returns the path below base, or nothing if base is not set.
func under(base string, parts ...string) []string {
	if base == "" {
		return nil
	}
	return []string{filepath.Join(base, filepath.Join(parts...))}
}

// inDir reads a relative path as Terraform does after -chdir.
func (c Config) inDir(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir, path)
}

// DataDir is the folder in which init keeps its work.
func (c Config) DataDir() string { return c.inDir(cmp.Or(c.Getenv("TF_DATA_DIR"), ".terraform")) }

// Getenv gives the value of a variable in Environ, or "".
func (c Config) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Environ) {
		key, value, _ := strings.Cut(entry, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}
