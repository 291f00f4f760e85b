package discover

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/tflease/tflease/internal/leaf/registry"
)

// Running says how to reach a provider that someone else has started.
type Running struct {
	Network, Address string
	ProtocolVersion  int // 5 or 6
	PID              int
}

// parseReattach reads the value of TF_REATTACH_PROVIDERS. The result is indexed
// by [registry.Source.Key].
func parseReattach(text string) (map[registry.Source]*Running, error) {
	if text == "" {
		return nil, nil
	}
	var entries map[string]struct {
		Protocol        string
		ProtocolVersion int
		Pid             int
		Addr            struct{ Network, String string }
	}
	if err := json.Unmarshal([]byte(text), &entries); err != nil {
		return nil, fmt.Errorf("it is not the JSON that a provider prints when started for debugging: %w", err)
	}
	all := map[registry.Source]*Running{}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		source, err := registry.ParseSource(name)
		entry := entries[name]
		// Providers that are older than protocol 6 give no version.
		r := &Running{entry.Addr.Network, entry.Addr.String, cmp.Or(entry.ProtocolVersion, 5), entry.Pid}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%q is not a provider source address", name)
		case entry.Protocol != "grpc" || r.ProtocolVersion != 5 && r.ProtocolVersion != 6:
			return nil, fmt.Errorf(`the entry for %s must have the Protocol "grpc" and the ProtocolVersion 5 or 6`, source)
		case r.Network != "unix" && r.Network != "tcp" || r.Address == "":
			return nil, fmt.Errorf(`the entry for %s must have an Addr with the Network "unix" or "tcp" and a String`, source)
		}
		all[source.Key()] = r
	}
	return all, nil
}

// find takes whatever binary is in the override's folder. Nothing about it is
// cached, since the folder is often one like ~/go/bin, and not a package.
func (o override) find() (Package, error) {
	binary, problem := binaryIn(o.dir, o.source)
	if _, err := readDir(o.dir); err != nil {
		problem = err.Error()
	}
	dir, err := filepath.Abs(o.dir)
	if err != nil {
		problem = err.Error()
	}
	if problem != "" {
		return Package{}, explain("The dev_overrides in %s take %s from %s, which cannot be used: %s.\n\n"+
			"Build the provider into that folder, or remove the override.", o.file, o.source, o.dir, problem)
	}
	path := filepath.Join(dir, binary)
	return Package{Source: o.source, Path: path, Warning: fmt.Sprintf(
		"The dev_overrides in %s replace %s with %s. Its version and checksum are not checked.", o.file, o.source, path)}, nil
}
