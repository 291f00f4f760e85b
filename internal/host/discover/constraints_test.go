package discover

import (
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tflease/tflease/internal/leaf/registry"
)

var releases = []string{"0.9.0", "1.0.0", "1.2.0", "1.2.5", "1.10.0", "2.0.0-rc1", "2.0.0", "3.0.0-beta"}

// constraintCases give the versions that each constraint admits.
var constraintCases = map[string]string{
	"":                   "0.9.0 1.0.0 1.2.0 1.2.5 1.10.0 2.0.0",
	"1.2":                "1.2.0",
	"= 1.2.5":            "1.2.5",
	"!= 2.0.0, >= 1.2.5": "1.2.5 1.10.0",
	">1.2,<2":            "1.2.5 1.10.0",
	"<= 1.2":             "0.9.0 1.0.0 1.2.0",
	"~> 0":               "0.9.0",
	"~> 1":               "1.0.0 1.2.0 1.2.5 1.10.0",
	"~> 1.2":             "1.2.0 1.2.5 1.10.0",
	"~> 1.2.1":           "1.2.5",
	"2.0.0-rc1":          "2.0.0-rc1",
	">= 2.0.0-rc1":       "2.0.0",
	"2.0.0-rc1, > 1":     "2.0.0-rc1",
	"> 2":                "",
	"1.0.0, 1.2.0":       "",
}

var badConstraints = []string{"v1.2.0", "1.x", "1.2.3.4", ">= 1 < 2", "=> 1", "^1.2", "latest", ">=", "1.2.99999999999999999999"}

func TestConstraints(t *testing.T) {
	for text, want := range constraintCases {
		cs, err := ParseConstraints(text)
		must(t, err)
		var got []string
		for _, v := range releases {
			if cs.admit(versions.MustParseVersion(v)) {
				got = append(got, v)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q admits %v, want %s", text, got, want)
		}
	}
	for _, text := range badConstraints {
		_, err := ParseConstraints(text)
		wantError(t, err, "is not a version constraint")
	}
}

func TestParseSource(t *testing.T) {
	for text, want := range map[string]string{
		"random":                              "hashicorp/random",
		"HashiCorp/Random":                    "hashicorp/random",
		"registry.terraform.io/hashicorp/tls": "registry.terraform.io/hashicorp/tls",
		"Bücher.example/a/b":                  "bücher.example/a/b",
		"Example.COM:443/a/b":                 "example.com/a/b",
	} {
		if got, err := registry.ParseSource(text); err != nil || got.String() != want {
			t.Errorf("registry.ParseSource(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "a//b", "a/b/c/d", "../a/b", "./a/b", "a/../b", "a/..", `a\b/c/d`, "a/terraform-provider-b"} {
		_, err := registry.ParseSource(text)
		wantError(t, err, "is not a provider source address")
	}
}
