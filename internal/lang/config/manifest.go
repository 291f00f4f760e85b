package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/hashicorp/hcl/v2"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tflease/tflease/internal/lang/syntax"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

// manifest is what terraform init recorded in modules.json, by the names of the
// calls joined with dots.
type manifest map[string]installedModule

type installedModule struct{ Key, Source, Version, Dir string }

func readManifest(dataDir string) (manifest, hcl.Diagnostics) {
	name := filepath.Join(dataDir, "modules", "modules.json")
	invalid := func(why string) (manifest, hcl.Diagnostics) {
		return nil, diag.Errorf(nil, "Invalid record of installed modules", "%s cannot be used: %s. Remove it, and run %s.", name, why, initCommands)
	}
	switch info, err := os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !info.Mode().IsRegular(): // reading a pipe could block for ever
		return invalid("it is not a regular file")
	}
	src, diags := syntax.Read(name)
	if diags.HasErrors() || len(bytes.TrimSpace(src)) == 0 {
		return nil, diags
	}
	var file struct{ Modules []installedModule }
	if err := json.Unmarshal(src, &file); err != nil {
		return invalid(err.Error())
	}
	m := manifest{}
	for _, record := range file.Modules {
		if _, repeated := m[record.Key]; repeated {
			return invalid("it has two records for " + record.Key)
		}
		m[record.Key] = record
	}
	return m, nil
}

const initCommands = "`terraform init` or `tofu init`"

// needsInit is the error for a module that is not installed as its call asks.
// It does not quote the source, which may hold credentials.
func needsInit(t *Tree, summary, predicate string) hcl.Diagnostics {
	return diag.Errorf(&t.Call.Range, summary, "%s %s. Run %s: tflease downloads nothing.", t.Path, predicate, initCommands)
}

// find gives the folder that t's module was installed in, if that is still the
// module that the call's source and version ask for.
func (m manifest) find(t *Tree, source, version string) (string, hcl.Diagnostics) {
	record := m[strings.Join(slices.Collect(t.Path.Steps()), ".")]
	if record.Dir == "" {
		return "", needsInit(t, "Module not installed", `is not installed, and its source is not a local one, which starts with "./" or "../"`)
	}
	if normalSource(record.Source) != normalSource(source) {
		return "", needsInit(t, "Module source has changed", "was installed from another source")
	}
	if version != "" {
		allowed, err := moduleVersions(version)
		if err != nil {
			return "", diag.Errorf(t.Call.version.Expr.Range().Ptr(), "Invalid version constraint", "%q is not a version constraint.", version)
		}
		installed, err := versions.ParseVersion(record.Version)
		if err != nil {
			return "", needsInit(t, "Module version requirements have changed", "was installed without a version")
		}
		if !allowed.Has(installed) {
			return "", needsInit(t, "Module version requirements have changed", "is installed in version "+record.Version+", which does not fit "+version)
		}
	}
	return filepath.FromSlash(record.Dir), nil
}

var (
	versionPrefix = regexp.MustCompile(`(^|[\s,<=>])v(\d)`)
	majorOnly     = regexp.MustCompile(`~>(\s*\d+\s*(,|$))`)
)

// moduleVersions reads a module's version constraint. Unlike a provider's, it may
// have a "v" before a number, and "~> 1" allows every later major version.
func moduleVersions(text string) (versions.Set, error) {
	text = versionPrefix.ReplaceAllString(text, "$1$2")
	return versions.MeetingConstraintsStringRuby(majorOnly.ReplaceAllString(text, ">=$1"))
}

var (
	sourceScheme = regexp.MustCompile(`^(\w+::)?([\w+]+://)?`)
	bucketHost   = regexp.MustCompile(`^([^/]+)\.(s3[^/]*\.amazonaws\.com)/`)
)

// normalSource reduces a module's source to what init keeps of it. The record
// has shorthands written out: github.com/a/b is git::https://github.com/a/b.git.
func normalSource(source string) string {
	if addr, err := tfaddr.ParseModuleSource(source); err == nil {
		return strings.TrimPrefix(strings.TrimPrefix(addr.String(), registry.Terraform+"/"), registry.OpenTofu+"/")
	}
	address, query, _ := strings.Cut(source, "?")
	if values, err := url.ParseQuery(query); err == nil {
		query = values.Encode()
	}
	if unescaped, err := url.PathUnescape(address); err == nil {
		address = unescaped
	}
	address = sourceScheme.ReplaceAllString(address, "")
	address = bucketHost.ReplaceAllString(address, "$2/$1/")
	address = strings.NewReplacer(":", "/", `\`, "/", ".git/", "/").Replace(address + "/")
	return path.Clean("/"+address) + "?" + query
}
