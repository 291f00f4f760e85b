package discover

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

const (
	lockFileName = ".terraform.lock.hcl"
	maxFileSize  = 4 << 20 // a thousand providers take about 1 MiB
	maxLockDepth = 16      // a real one has 2
)

// A lock is the lock file's entry for one provider.
type lock struct {
	version version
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
func readLocks(path string) (map[Source]lock, hcl.Diagnostics) {
	invalid := func(at *hcl.Range, format string, a ...any) hcl.Diagnostics {
		return hcl.Diagnostics{{
			Severity: hcl.DiagError,
			Summary:  "Invalid dependency lock file",
			Detail:   fmt.Sprintf(format, a...) + fmt.Sprintf("\n\nRepair %s, or remove it and run %s.", path, initCommands),
			Subject:  at,
		}}
	}
	src, err := readSmallFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, invalid(nil, "It cannot be read: %v.", err)
	case bytes.HasPrefix(src, []byte{0xff, 0xfe}), bytes.HasPrefix(src, []byte{0xfe, 0xff}):
		return nil, invalid(nil, "It is encoded as UTF-16, and must be UTF-8.")
	}

	var content lockFile
	if diags := decodeLockFile(src, path, &content); diags.HasErrors() {
		return nil, invalid(diags[0].Subject, "%s: %s", diags[0].Summary, diags[0].Detail)
	}
	locks := map[Source]lock{}
	for _, p := range content.Providers {
		source, err := ParseSource(p.Address)
		if err != nil || source.Host == "" {
			return nil, invalid(&p.Range, "%q is not an address of the form HOST/NAMESPACE/TYPE.", p.Address)
		}
		if _, repeated := locks[source]; repeated {
			return nil, invalid(&p.Range, "There is more than one entry for %s.", source)
		}
		v, _, ok := parseVersion(p.Version)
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

func decodeLockFile(src []byte, path string, into *lockFile) hcl.Diagnostics {
	// HCL's parser recurses without limit, so it sees only what a lock file
	// can hold: literals in a few brackets.
	tokens, diags := hclsyntax.LexConfig(src, path, hcl.InitialPos)
	if diags.HasErrors() {
		return diags
	}
	depth, last := 0, hclsyntax.TokenNil
	for _, token := range tokens {
		expected := true
		switch token.Type {
		case hclsyntax.TokenOBrace, hclsyntax.TokenOBrack:
			depth++
			expected = depth <= maxLockDepth && (token.Type == hclsyntax.TokenOBrace || last == hclsyntax.TokenEqual)
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack:
			depth = max(0, depth-1)
		case hclsyntax.TokenIdent, hclsyntax.TokenEqual, hclsyntax.TokenComma, hclsyntax.TokenOQuote,
			hclsyntax.TokenQuotedLit, hclsyntax.TokenCQuote, hclsyntax.TokenNewline, hclsyntax.TokenComment, hclsyntax.TokenEOF:
		default:
			expected = false
		}
		if !expected {
			return hcl.Diagnostics{{
				Severity: hcl.DiagError,
				Summary:  fmt.Sprintf("Unexpected %.20q", token.Bytes),
				Detail:   "A lock file holds only blocks of quoted strings and lists of them.",
				Subject:  &token.Range,
			}}
		}
		last = token.Type
	}
	file, diags := hclsyntax.ParseConfig(src, path, hcl.InitialPos)
	if diags.HasErrors() {
		return diags
	}
	return gohcl.DecodeBody(file.Body, nil, into)
}

// openRegular refuses a pipe or a device, whose reading need never end.
func openRegular(path string) (io.ReadCloser, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return os.Open(path)
}

func readSmallFile(path string) ([]byte, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // Only read.
	src, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(src) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxFileSize>>20)
	}
	return src, err
}
