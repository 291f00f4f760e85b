package discover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"

	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/registry"
)

const lockFileName = ".terraform.lock.hcl"

// A lock is the lock file's entry for one provider.
type lock struct {
	version versions.Version
	hashes  []string
}

type lockFile struct {
	Providers []struct {
		Address     string    `hcl:"address,label"`
		Version     string    `hcl:"version"`
		Constraints string    `hcl:"constraints,optional"`
		Hashes      []string  `hcl:"hashes,optional"`
		Range       hcl.Range `hcl:",def_range"`
	} `hcl:"provider,block"`
	Modules []struct {
		Path string   `hcl:"path,label"`
		Body hcl.Body `hcl:",remain"`
	} `hcl:"module,block"`
}

// readLocks returns no entries if there is no lock file.
func (c Config) readLocks(path string) (map[registry.Source]lock, hcl.Diagnostics) {
	invalid := func(at *hcl.Range, format string, a ...any) hcl.Diagnostics {
		return diag.Errorf(at, "Invalid dependency lock file", "%s\n\nRepair %s, or remove it and run %s.",
			fmt.Sprintf(format, a...), path, initCommands)
	}
	if err := regularFile(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, invalid(nil, "It cannot be read: %v.", err)
	}

	var content lockFile
	if diags := c.decodeLockFile(path, &content); diags.HasErrors() {
		return nil, invalid(diags[0].Subject, "%s: %s", diags[0].Summary, diags[0].Detail)
	}
	locks := map[registry.Source]lock{}
	for _, p := range content.Providers {
		source, err := registry.ParseSource(p.Address)
		if err != nil || source.Host == "" {
			return nil, invalid(&p.Range, "%q is not an address of the form HOST/NAMESPACE/TYPE.", p.Address)
		}
		if _, repeated := locks[source]; repeated {
			return nil, invalid(&p.Range, "There is more than one entry for %s.", source)
		}
		v, ok := parseVersion(p.Version)
		if !ok {
			return nil, invalid(&p.Range, "%q is not a version such as 1.2.0.", p.Version)
		}
		for _, hash := range p.Hashes {
			if !strings.Contains(hash, ":") {
				return nil, invalid(&p.Range, "The hash %q does not begin with a scheme such as h1:.", hash)
			}
		}
		locks[source] = lock{v, p.Hashes}
	}
	return locks, nil
}

func (c Config) decodeLockFile(path string, into *lockFile) hcl.Diagnostics {
	src, diags := c.Read(path)
	if diags.HasErrors() {
		return diags
	}
	file, diags := c.Parse(src, path)
	if diags.HasErrors() {
		return diags
	}
	return gohcl.DecodeBody(file.Body, nil, into)
}

// regularFile refuses a pipe or a device, whose reading need never end.
func regularFile(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return err
}
