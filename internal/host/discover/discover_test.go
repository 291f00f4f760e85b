package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/registry"
)

const (
	terraform = "registry.terraform.io"
	opentofu  = "registry.opentofu.org"
)

var fake = registry.Source{Namespace: "acme", Type: "fake"}

// A site is a configuration's folder and a home, with nothing in them.
type site struct {
	t    testing.TB
	root string
	Config
}

func newSite(t testing.TB) *site {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &site{t: t, root: root}
	s.Dir, s.Read, s.Parse = s.path("cönfig"), syntax.Read, syntax.ParseNative
	s.Environ = []string{"HOME=" + s.path("home"), "APPDATA=" + s.path("home"), "XDG_DATA_DIRS=" + s.path("share"), "TFLEASE_CACHE_DIR=off"}
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.root, name) }

func (s *site) write(name, content string) string {
	must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	must(s.t, os.WriteFile(s.path(name), []byte(content), 0o700))
	return s.path(name)
}

// install returns the path of the binary.
func (s *site) install(root, host, version string) string {
	return s.write(filepath.Join(root, host, "acme/fake", version, platform, "terraform-provider-fake_v"+version), version)
}

func entry(host, version string, hashes ...string) string {
	list := ""
	for _, hash := range hashes {
		list += fmt.Sprintf("    %q,\n", hash)
	}
	return fmt.Sprintf("# comment\nprovider \"%s/acme/fake\" {\n  version = %q\n  constraints = \"> 0\"\n  hashes = [\n%s  ]\n}\n", host, version, list)
}

func (s *site) lock(content string) { s.write("cönfig/"+lockFileName, content) }

func (s *site) hash(binary string) string {
	hash, err := dirhash.HashDir(filepath.Dir(binary), "", dirhash.Hash1)
	must(s.t, err)
	return hash
}

func (s *site) finder() *Finder {
	s.t.Helper()
	f, diags := New(s.Config)
	if len(diags) > 0 {
		s.t.Fatal(diags)
	}
	s.t.Cleanup(func() { must(s.t, f.Close()) })
	return f
}

func (s *site) find(source registry.Source, constraints string) (Package, error) {
	s.t.Helper()
	cs, err := ParseConstraints(constraints)
	must(s.t, err)
	return s.finder().Find(source, cs)
}

func (s *site) finds(constraints, want string) {
	s.t.Helper()
	if got, err := s.find(fake, constraints); err != nil || got.Path != want {
		s.t.Errorf("Find(%q) = %+v, %v\nwant %s", constraints, got, err, want)
	}
}

func (s *site) refuses(constraints string, parts ...string) {
	s.t.Helper()
	_, err := s.find(fake, constraints)
	wantError(s.t, err, parts...)
}

const data = "cönfig/.terraform/providers"

func TestEarlierPlacesWin(t *testing.T) {
	s := newSite(t)
	s.Environ = append(s.Environ, "TF_CLI_CONFIG_FILE="+s.write("rc", "# plugin_cache_dir = \"no\"\r\nplugin_cache_dir = \"$HOME/cache\"\r\n"+
		"provider_installation {\r\n  filesystem_mirror { path = \"../mirror\" }\r\n}\r\n"))
	s.finds("", s.install("home/cache", terraform, "11.0.0"))
	s.Environ = append(s.Environ, "TF_PLUGIN_CACHE_DIR="+s.path("cache"))
	s.finds("", s.install("cache", opentofu, "10.0.0"))

	s.finds("", s.install("cönfig/terraform.d/plugins", terraform, "9.0.0"))
	s.finds("", s.install("mirror", terraform, "8.0.0"))

	s.install("one", terraform, "6.2.0")
	s.PluginDirs = []string{s.path("one"), s.path("two")}
	s.finds("", s.install("two", terraform, "6.10.0"))

	s.finds("", s.install(data, opentofu, "5.0.0"))
	s.Environ = append(s.Environ, "TF_DATA_DIR=elsewhere")
	s.finds("", s.install("cönfig/elsewhere/providers", terraform, "4.0.0"))

	s.finds("> 8", s.install("cönfig/terraform.d/plugins", terraform, "9.0.0"))
}

func TestImpliedMirrors(t *testing.T) {
	for _, c := range []struct{ goos, environ, want string }{
		{"linux", "", "/usr/local/share/terraform/plugins /usr/share/terraform/plugins"},
		{"linux", "HOME=/h XDG_DATA_DIRS=/a:/b", "/h/.terraform.d/plugins /h/.local/share/terraform/plugins /h/.local/share/opentofu/plugins /a/terraform/plugins /b/terraform/plugins"},
		{"linux", "XDG_DATA_HOME=/x XDG_DATA_DIRS=/a", "/x/terraform/plugins /x/opentofu/plugins /a/terraform/plugins"},
		{"darwin", "HOME=/h", "/h/.terraform.d/plugins /h/Library/Application Support/io.terraform/plugins /Library/Application Support/io.terraform/plugins"},
		{"windows", "APPDATA=/h", "/h/terraform.d/plugins /h/HashiCorp/Terraform/plugins"},
	} {
		mirrors := Config{Environ: strings.Fields(c.environ)}.impliedMirrors(c.goos)
		if got := filepath.ToSlash(strings.Join(mirrors, " ")); got != "terraform.d/plugins "+c.want {
			t.Errorf("on %s with %q: %s", c.goos, c.environ, got)
		}
	}
}

func TestHosts(t *testing.T) {
	s := newSite(t)
	binary := s.install(data, opentofu, "1.0.0")
	s.install(data, "example.com", "2.0.0")
	want := Package{Source: registry.Source{Host: opentofu, Namespace: "acme", Type: "fake"}, Version: "1.0.0", Path: binary}
	for _, source := range []registry.Source{fake, want.Source} {
		if got, err := s.find(source, ""); err != nil || got != want {
			t.Errorf("Find(%s) = %+v, %v", source, got, err)
		}
	}
	_, err := s.find(registry.Source{Host: terraform, Namespace: "acme", Type: "fake"}, "")
	wantError(t, err, "registry.terraform.io/acme/fake was not found")

	// A folder that both tools have locked, and only one has installed into.
	s.lock(entry(terraform, "1.0.0", "h1:other") + entry(opentofu, "1.0.0", s.hash(binary)))
	s.finds("", binary)
}

func TestSpellingOfFolders(t *testing.T) {
	books := registry.Source{Host: "xn--bcher-kva.example", Namespace: "acme", Type: "fake"}
	for dir, source := range map[string]registry.Source{
		terraform + "/ACME/fake":          fake,
		"Registry.Terraform.IO/Acme/Fake": fake,
		"bücher.example/acme/fake":        books,
		"BÜCHER.example/Acme/fake":        books,
		"xn--bcher-kva.example/acme/fake": books,
	} {
		s := newSite(t)
		binary := s.write(filepath.Join(data, dir, "1.0.0", platform, "terraform-provider-fake"), "")
		if got, err := s.find(source, ""); err != nil || got.Path != binary {
			t.Errorf("in %s, Find = %+v, %v", dir, got, err)
		}
	}

	s := newSite(t)
	s.write(filepath.Join(data, "bücher.example/acme/fake/1.0.0", platform, "terraform-provider-fake"), "")
	s.lock(entry("bücher.example", "1.0.0", "h1:other"))
	_, err := s.find(books, "")
	wantError(t, err, "bücher.example/acme/fake 1.0.0", "does not match any checksum")
}

func TestFlatPluginDir(t *testing.T) {
	s := newSite(t)
	s.PluginDirs = []string{s.path("flat")}
	for _, decoy := range []string{"fake_9.0.0_SHA256SUMS", "fake_9.0.0_plan9_mips.zip", "fake_9.0.0_manifest.json", "fakery_v9.0.0", "fake_v8.0.0/x"} {
		s.write("flat/terraform-provider-"+decoy, "")
	}
	s.refuses("", "was not found")
	s.finds("", s.write("flat/terraform-provider-fake", ""))
	s.refuses(">= 1", "a binary of unknown version (name it terraform-provider-fake_vVERSION)")

	old := s.write("flat/terraform-provider-fake_v1.2.0_x5", "old")
	s.finds("", s.write("flat/terraform-provider-fake_v1.10.0.exe", ""))
	s.finds("< 1.3", old)

	s.lock(entry(terraform, "1.2.0", "h1:other"))
	s.refuses("", "does not match any checksum", "zip archive")
	s.lock(entry(terraform, "1.2.0", s.hash(s.write("alone/"+filepath.Base(old), "old"))))
	s.finds("", old)
	s.lock(entry(terraform, "1.2.0", s.hash(old))) // of the whole folder
	s.finds("", old)

	s.lock("")
	s.finds("", s.install("flat", terraform, "1.0.0"))
}

func TestInPluginDirs(t *testing.T) {
	s := newSite(t)
	s.PluginDirs = []string{s.path("one"), s.path("two")}
	s.install("one", terraform, "1.0.0")
	s.install("two", terraform, "2.0.0")
	s.install(data, opentofu, "1.0.0")
	s.write("one/example.com/Acme/other/1.0.0/"+platform+"/terraform-provider-other", "")
	s.write("one/example.com/acme/foreign/1.0.0/plan9_mips/terraform-provider-foreign", "")
	s.write("two/terraform-provider-bare", "")
	f := s.finder()
	sources := f.InPluginDirs()
	if got := fmt.Sprint(sources); got != "[bare example.com/acme/other registry.terraform.io/acme/fake]" {
		t.Errorf("InPluginDirs = %s", got)
	}
	for _, source := range sources {
		if pkg, err := f.Find(source, nil); err != nil || pkg.Source != source {
			t.Errorf("Find(%s) = %+v, %v", source, pkg, err)
		}
	}
}

func TestChoiceOfBinary(t *testing.T) {
	s := newSite(t)
	dir := filepath.Join(data, terraform, "acme/fake/1.0.0", platform)
	for _, decoy := range []string{"LICENSE", "terraform-provider-fake-docs", "terraform-provider-fake.d/x"} {
		s.write(filepath.Join(dir, decoy), "")
	}
	s.write(dir+".lock", "")
	s.refuses("", "1.0.0 (no file named terraform-provider-fake)")
	s.finds("", s.write(filepath.Join(dir, "terraform-provider-fake.exe"), ""))
}

func TestLock(t *testing.T) {
	s := newSite(t)
	binary, newer := s.install(data, terraform, "1.0.0"), s.install(data, terraform, "2.0.0")
	good := entry(terraform, "1.0.0", "zh:00", "h1:other", s.hash(binary))
	for _, content := range []string{
		good, "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"), good + "module \"m\" {\n  x = 1\n}\n", entry(terraform, "1.0.0"),
	} {
		s.lock(content)
		s.finds(">= 1", binary)
	}
	s.refuses("~> 2.0", `at version 1.0.0, but the configuration asks for "~> 2.0"`, "init -upgrade")

	s.lock(entry("example.com", "1.0.0"))
	s.finds("", newer)
	s.lock(entry(terraform, "3.0.0"))
	s.refuses("", "acme/fake 3.0.0 (the version in", "has 1.0.0, 2.0.0")
	s.lock(entry(terraform, "1.0.0", "zh:00"))
	s.refuses("", "no h1: hash")

	// A sound copy further on is no reason to pass over a changed one.
	s.lock(good)
	s.install("cönfig/terraform.d/plugins", terraform, "1.0.0")
	must(t, os.WriteFile(filepath.Join(filepath.Dir(binary), "extra"), nil, 0o600))
	s.refuses("", "does not match any checksum", filepath.Dir(binary))
}

func TestPackageIsHashedOnce(t *testing.T) {
	s := newSite(t)
	binary := s.install(data, terraform, "1.0.0")
	s.lock(entry(terraform, "1.0.0", s.hash(binary)))
	f := s.finder()
	for range 2 {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if _, err := f.Find(fake, nil); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		must(t, os.WriteFile(binary, []byte("a second reading would see this"), 0o700))
	}
	s.refuses("", "does not match")
}

func TestLinkedPackage(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a link takes a privilege")
	}
	s := newSite(t)
	binary := s.install("cache", terraform, "1.0.0")
	s.lock(entry(terraform, "1.0.0", s.hash(binary)))
	link := s.path(filepath.Join(data, terraform, "acme/fake/1.0.0", platform))
	must(t, os.MkdirAll(filepath.Dir(link), 0o700))
	must(t, os.Symlink(filepath.Dir(binary), link))
	s.finds("", binary)

	must(t, os.Symlink(os.DevNull, filepath.Join(link, "device")))
	s.refuses("", "not a regular file")
	must(t, os.RemoveAll(s.path("cache")))
	s.refuses("", "a link to "+filepath.Dir(binary)+", which is gone")
}

func TestNotFound(t *testing.T) {
	s := newSite(t)
	s.install("mirror", terraform, "1.0.0")
	s.write("mirror/"+terraform+"/acme/fake/2.0.0/plan9_mips/terraform-provider-fake", "")
	s.write("mirror/"+opentofu+"/acme/fake", "")
	s.PluginDirs = []string{s.path("mirror")}
	s.refuses(">= 2",
		"The provider acme/fake (>= 2) was not found in:\n",
		s.path(data)+" (data folder): does not exist\n",
		s.path("mirror")+" (plugin folder): has 1.0.0, 2.0.0 (not for "+platform+")", "is not a folder",
		"(implied mirror)", "Run `terraform init` or `tofu init`", "-plugin-dir")

	archive := s.write("mirror/"+terraform+"/acme/fake/terraform-provider-fake_3.0.0_"+platform+".zip", "")
	s.refuses(">= 4", "3.0.0 (packed)")
	s.refuses(">= 2", "The archive "+archive+" cannot be read", "not a valid zip file")

	s.PluginDirs = []string{s.path("typo"), archive}
	if f, diags := New(s.Config); f != nil || len(diags) != 2 || diags[0].Summary != "Invalid plugin folder" {
		t.Errorf("New with two bad plugin folders = %v", diags)
	}
}

func TestBadLockFile(t *testing.T) {
	good := entry(terraform, "1.0.0")
	for _, c := range []struct {
		content, want string
		line          int
	}{
		{"\xff\xfep\x00r\x00", "UTF-16", 1},
		{"\x00\x01\x80junk", "Invalid", 1},
		{good + "<<<<<<< HEAD\n", "definition required", 8},
		{good + good, "more than one entry", 9},
		{good + "other {}\n", "Unsupported block type", 8},
		{"x = " + strings.Repeat("[", 100_000), "Nesting too deep", 1},
		{strings.Repeat(" ", 5<<20), "too large", 1},
		{`provider "a.b/c/d" {}`, `"version" is required`, 1},
		{`provider "acme/fake" { version = "1.0.0" }`, "HOST/NAMESPACE/TYPE", 1},
		{`provider "a.b/c/d" { version = null }`, "null", 1},
		{`provider "a.b/c/d" { version = var.v }`, "Variables not allowed", 1},
		{entry(terraform, "../../x"), "not a version", 2},
		{entry(terraform, "1.0.0", "abc"), "scheme", 2},
	} {
		s := newSite(t)
		s.lock(c.content)
		f, diags := New(s.Config)
		if f != nil || len(diags) != 1 || diags[0].Subject == nil || diags[0].Subject.Start.Line != c.line {
			t.Errorf("for %.40q, New = %v; want one error on line %d", c.content, diags, c.line)
			continue
		}
		wantError(t, diags, c.want, lockFileName, "terraform init")
	}

	s := newSite(t)
	s.write("cönfig/"+lockFileName+"/x", "")
	_, diags := New(s.Config)
	wantError(t, diags, "not a regular file")
}

func BenchmarkFindLocked(b *testing.B) {
	const size = 256 << 20
	s := newSite(b)
	binary := s.install(data, terraform, "1.0.0")
	must(b, os.WriteFile(binary, make([]byte, size), 0o700))
	s.lock(entry(terraform, "1.0.0", s.hash(binary)))
	b.SetBytes(size)
	for b.Loop() {
		s.finds("", binary)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Errorf("the error is: %v\nwant in it: %q", err, parts)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
