package discover

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tflease/tflease/internal/leaf/registry"
)

const mirrorSetting = "provider_installation {\n  filesystem_mirror {\n    path = \"../mirror\"\n  }\n  direct {}\n}\n"

func TestCLIConfigPlaces(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the files have other names")
	}
	for file, variable := range map[string]string{
		"home/.terraformrc": "", "home/.tofurc": "", "home/.terraform.d/a.tfrc": "", "xdg/opentofu/tofurc": "", "xdg/opentofu/a.tfrc": "",
		"new": "TF_CLI_CONFIG_FILE", "old": "TERRAFORM_CONFIG",
	} {
		s := newSite(t)
		s.Environ = append(s.Environ, "XDG_CONFIG_HOME="+s.path("xdg"), variable+"="+s.write(file, mirrorSetting))
		s.finds("", s.install("mirror", terraform, "1.0.0"))

		s.Environ = append(s.Environ, "TF_CLI_CONFIG_FILE="+os.DevNull)
		s.refuses("", "was not found")
	}
}

// configured returns a site that has one provider in each of two folders, and this CLI configuration.
func configured(t testing.TB, text string) *site {
	s := newSite(t)
	s.install("mirror", terraform, "1.0.0")
	s.install("cache", terraform, "2.0.0")
	s.Environ = append(s.Environ, "UP=..", "TF_CLI_CONFIG_FILE="+s.write("rc", text))
	return s
}

var cliConfigCases = func() map[string]string {
	filtered := func(filter string) string { return strings.Replace(mirrorSetting, "path =", filter+"\npath =", 1) }
	const cacheSetting = `plugin_cache_dir = "${UP}/cache"` + "\n"
	return map[string]string{ // to the version that is found
		"":                           "",
		cacheSetting:                 "2.0.0",
		cacheSetting + mirrorSetting: "1.0.0",
		"\ufeff" + strings.ReplaceAll(mirrorSetting, "\n", "\r\n"): "1.0.0",
		"{\r\"plugin_cache_dir\": \"../cache\"\r}":                 "2.0.0",
		"/*\n" + cacheSetting + mirrorSetting + "*/\n":             "",
		"note = <<EOT\n" + cacheSetting + "EOT\n":                  "",
		"credentials \"example.com\" {\n" + cacheSetting + "}\n":   "",

		`{"plugin_cache_dir": "../cache", "credentials": {"example.com": {"token": "t"}}}`:                           "2.0.0",
		`{"provider_installation": {"filesystem_mirror": {"path": "../mirror"}}}`:                                    "1.0.0",
		`{"provider_installation": [{"filesystem_mirror": [{"path": "x"}, {"path": "../mirror"}], "direct": [{}]}]}`: "1.0.0",
		`{"provider_installation": {"filesystem_mirror": [{"path": "../mirror", "exclude": ["acme/*"]}]}}`:           "",

		filtered(`include = ["ACME/fake"]`):                    "1.0.0",
		filtered(`include = ["a/b", "*/*"]`):                   "1.0.0",
		filtered(`include = ["registry.terraform.io/*/*"]`):    "1.0.0",
		filtered(`include = ["registry.opentofu.org/*/*"]`):    "",
		filtered(`include = ["other/*"]`):                      "",
		filtered("include = [\"*/*/*\"]\nexclude = [\"*/*\"]"): "",
	}
}()

func TestCLIConfig(t *testing.T) {
	for text, want := range cliConfigCases {
		if got, err := configured(t, text).find(fake, ""); got.Version != want {
			t.Errorf("with\n%s\nFind = %+v, %v; want version %q", text, got, err, want)
		}
	}
}

func TestBadCLIConfig(t *testing.T) {
	for text, want := range map[string]string{
		"credentials \"a\" {\n  token = hunter2\n}\n":                               "line 2, column 11",
		`{"token": hunter2}`:                                                        "not valid HCL or JSON",
		`plugin_cache_dir = "hunter2\777"`:                                          "not valid HCL or JSON",
		`plugin_cache_dir = ["hunter2"]`:                                            "must be a string",
		"\xff\xfep\x00r\x00":                                                        "UTF-16",
		"# note\rplugin_cache_dir = \"x\"\r":                                        "carriage return",
		"x = " + strings.Repeat("[", 1<<20):                                         "more than 10000",
		"provider_installation { filesystem_mirror {} }":                            "needs a path",
		`provider_installation { dev_overrides { "a//b" = "x" } }`:                  "not a provider source address",
		strings.Replace(mirrorSetting, "path =", "include = [\"a*/b\"]\npath =", 1): "not a pattern",
	} {
		s := configured(t, text)
		f, diags := New(s.Config)
		if f == nil || len(diags) != 1 || strings.Contains(diags.Error(), "hunter2") {
			t.Errorf("for %.60q, New = %v; want one warning with no secret", text, diags)
		}
		wantError(t, diags, want, s.path("rc"))
	}
}

func FuzzCLIConfig(f *testing.F) {
	for text := range cliConfigCases {
		f.Add(text)
	}
	s := configured(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		must(t, os.WriteFile(s.path("rc"), []byte(text), 0o600))
		if finder, diags := New(s.Config); finder == nil {
			t.Fatalf("a CLI configuration gives at most a warning, and this gave %v", diags)
		}
	})
}

func TestDevOverrides(t *testing.T) {
	for _, text := range []string{
		"provider_installation {\n  dev_overrides {\n    \"Acme/fake\" = \"$UP/bin\"\n    \"acme/other\" = \"x\"\n  }\n  direct {}\n}\n",
		`{"provider_installation": {"dev_overrides": {"registry.terraform.io/acme/fake": "../bin"}}}`,
	} {
		s := configured(t, text)
		s.lock(entry(terraform, "1.0.0", s.hash(s.install(data, terraform, "1.0.0"))))
		s.refuses("", "dev_overrides in "+s.path("rc"), "cannot be used")

		binary := s.write("bin/terraform-provider-fake", "")
		pkg, err := s.find(fake, "> 5")
		if err != nil || pkg.Path != binary || pkg.CacheDir != "" || !strings.Contains(pkg.Warning, binary) {
			t.Errorf("Find = %+v, %v", pkg, err)
		}
	}
}

func TestReattach(t *testing.T) {
	const format = `TF_REATTACH_PROVIDERS={%q: {"Protocol": %q, "ProtocolVersion": %d, "Pid": 42, "Test": true, "Addr": {"Network": %q, "String": "socket"}}}`
	s := configured(t, `provider_installation { dev_overrides { "acme/fake" = "x" } }`)
	for version, want := range map[int]int{0: 5, 5: 5, 6: 6} {
		s.Environ = append(s.Environ, fmt.Sprintf(format, terraform+"/acme/fake", "grpc", version, "unix"))
		if pkg, err := s.find(fake, "> 5"); err != nil || pkg.Path != "" || *pkg.Running != (Running{"unix", "socket", want, 42}) {
			t.Errorf("Find = %+v, %v", pkg, err)
		}
	}
	_, err := s.find(registry.Source{Host: "example.com", Namespace: "acme", Type: "fake"}, "")
	wantError(t, err, "was not found", filepath.Join(s.path(data)))

	for setting, want := range map[string]string{
		"TF_REATTACH_PROVIDERS='{}'":                    "not the JSON",
		fmt.Sprintf(format, "a//b", "grpc", 6, "unix"):  "not a provider source address",
		fmt.Sprintf(format, "a/b", "netrpc", 5, "unix"): `Protocol "grpc"`,
		fmt.Sprintf(format, "a/b", "grpc", 4, "unix"):   "5 or 6",
		fmt.Sprintf(format, "a/b", "grpc", 6, "udp"):    "Network",
	} {
		s.Environ = append(s.Environ, setting)
		f, diags := New(s.Config)
		wantError(t, diags, "TF_REATTACH_PROVIDERS", want)
		if f != nil {
			t.Errorf("New succeeded with %s", setting)
		}
	}
}
