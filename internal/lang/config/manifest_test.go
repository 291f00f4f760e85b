package config

import (
	"encoding/json"
	"strings"
	"testing"
)

func installed(t *testing.T, block, record string) *Tree {
	t.Helper()
	return mustRead(t, files{
		"main.tf": call("outer", "./outer"), "outer/main.tf": block,
		"data/modules/modules.json": record, "data/modules/outer.m/main.tf": `output "o" { value = 1 }`,
	}, "TF_DATA_DIR=data")
}

func manifestOf(t *testing.T, records ...installedModule) string {
	t.Helper()
	encoded, err := json.Marshal(map[string][]installedModule{"Modules": records})
	if err != nil {
		t.Fatal(err)
	}
	return string(encoded)
}

func TestInstalledSources(t *testing.T) {
	t.Parallel()
	const changed, registry = "Module source has changed", "registry.terraform.io/acme/db/aws"
	for _, tt := range []struct{ source, constraint, recorded, version, want string }{
		{"acme/db/aws", "", registry, "1.2.3", ""},
		{"acme/db/aws//modules/x/", "~> 1.0", "registry.opentofu.org/acme/db/aws//modules/x", "1.9.0", ""},
		{"Example.com/acme/db/aws", "v1.2.3", "example.com/acme/db/aws", "1.2.3", ""},
		{"acme/db/aws", "~> 1", registry, "2.0.0", ""},
		{"acme/db/aws", ">=1.0,<2", registry, "1.5.0", ""},
		{"acme/db/aws", "2.0.0-beta.1", registry, "2.0.0-beta.1", ""},
		{"acme/db/aws", "~> 1.2.0", registry, "1.3.0", "installed in version 1.3.0"},
		{"acme/db/aws", "newest", registry, "1.3.0", "not a version constraint"},
		{"acme/db/gcp", "", registry, "1.2.3", changed},
		{"example.com/acme/db/aws", "", registry, "1.2.3", changed},
		{"github.com/acme/db", "", "git::https://github.com/acme/db.git", "", ""},
		{"github.com/acme/db//x?ref=v1&depth=1", "", "git::https://github.com/acme/db.git//x?depth=1&ref=v1", "", ""},
		{"github.com/acme/db/x/y?ref=a/b", "", "git::https://github.com/acme/db.git//x/y?ref=a%2Fb", "", ""},
		{"github.com/acme/db?ref=v2", "", "git::https://github.com/acme/db.git?ref=v1", "", changed},
		{"github.com/acme/db", "1.0", "git::https://github.com/acme/db.git", "", "without a version"},
		{"git@example.com:acme/db.git", "", "git::ssh://git@example.com/acme/db.git", "", ""},
		{"git::https://me:hunter2@example.com/db", "", "git::https://example.com/db", "", changed},
		{"bitbucket.org/acme/db", "", "git::https://bitbucket.org/acme/db.git", "", ""},
		{"b.s3-eu-west-1.amazonaws.com/db.zip", "", "s3::https://s3-eu-west-1.amazonaws.com/b/db.zip", "", ""},
		{"www.googleapis.com/storage/v1/b/db.zip", "", "gcs::https://www.googleapis.com/storage/v1/b/db.zip", "", ""},
		{"/srv/my modules/db", "", "file:///srv/my%20modules/db", "", ""},
	} {
		t.Run(tt.recorded+" "+tt.constraint, func(t *testing.T) {
			t.Parallel()
			version := ""
			if tt.constraint != "" {
				version = `version = "` + tt.constraint + `"`
			}
			tree := installed(t, call("m", tt.source, version), manifestOf(t, installedModule{"outer.m", tt.recorded, tt.version, "data/modules/outer.m"}))
			wantText(t, faults(tree), tt.want)
			if strings.Contains(faults(tree), "hunter2") {
				t.Error("the error quotes the source")
			}
			if read := tree.Children["outer"].Children["m"].Outputs["o"] != nil; read != (tt.want == "") {
				t.Errorf("the module was read: %v", read)
			}
		})
	}
}

func TestManifest(t *testing.T) {
	t.Parallel()
	record := installedModule{Key: "outer.m", Source: "acme/db/aws", Dir: "data/modules/outer.m"}
	gone := record
	gone.Dir = "data/modules/gone"
	for content, want := range map[string]string{
		"\ufeff" + manifestOf(t, record) + "\r\n": "",
		"":                            "Module not installed",
		"{}":                          "Module not installed",
		manifestOf(t, gone):           "which cannot be read",
		manifestOf(t, record, record): "two records for outer.m",
		`{"Modules": [`:               "modules.json cannot be used",
	} {
		wantText(t, faults(installed(t, call("m", record.Source), content)), want)
	}
}
