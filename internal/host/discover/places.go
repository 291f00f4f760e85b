package discover

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tflease/tflease/internal/leaf/registry"
	"github.com/tflease/tflease/internal/leaf/tfenv"
)

// A place is one kind of folder that holds providers.
type place struct {
	kind  string
	roots []root
}

// A root is one folder to look in.
type root struct {
	dir  string
	flat bool // It holds packages itself, and not below HOST/NAMESPACE/TYPE.

	include, exclude []pattern
}

func (r root) offers(source registry.Source) bool {
	matches := func(p pattern) bool { return p.matches(source) }
	return (len(r.include) == 0 || slices.ContainsFunc(r.include, matches)) && !slices.ContainsFunc(r.exclude, matches)
}

// places lists where to look, in order, on the system goos. The plugin cache
// comes last, since it holds whatever any other configuration has chosen.
func (c Config) places(goos string, cli cliConfig) []place {
	roots := func(flat bool, dirs ...string) (all []root) {
		for _, dir := range dirs {
			all = append(all, root{dir: dir, flat: flat})
		}
		return all
	}
	pluginCache := c.inDir(cmp.Or(c.Getenv("TF_PLUGIN_CACHE_DIR"), cli.pluginCache))
	return []place{
		{"data folder", roots(false, filepath.Join(tfenv.DataDir(c.Environ, c.Dir), "providers"))},
		{"plugin folder", roots(false, c.PluginDirs...)},
		{"plugin folder", roots(true, c.PluginDirs...)},
		{"filesystem mirror", cli.mirrors},
		{"implied mirror", roots(false, c.impliedMirrors(goos)...)},
		{"plugin cache", roots(false, under(pluginCache)...)},
	}
}

// home is the folder of the user's settings.
func (c Config) home(goos string) string {
	if goos == "windows" {
		return c.Getenv("APPDATA")
	}
	return c.Getenv("HOME")
}

func (c Config) impliedMirrors(goos string) []string {
	home := c.home(goos)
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

// Getenv gives the value of a variable in Environ, or "".
func (c Config) Getenv(name string) string { return tfenv.Get(c.Environ, name) }
