// Package state gives the values in a state of Terraform or OpenTofu. Fetching one
// is the work of package backend.
//
// Its diagnostics have no subject, and hold no value from a state.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tflease/tflease/addrs"
	"github.com/tflease/tflease/internal/leaf/diag"
	"github.com/tflease/tflease/internal/leaf/marks"
	"github.com/tflease/tflease/internal/leaf/nfc"
	"github.com/tflease/tflease/internal/leaf/stored"
)

// A State is one snapshot. Its values stay encoded until they are asked for.
// It is safe for concurrent use.
type State struct {
	origin    string // such as "the file x.tfstate", for messages
	exists    bool
	changes   *nfc.Changes
	lineage   string
	outputs   map[string]output
	resources map[resourceKey][]Instance
}

type resourceKey struct{ module, typeName, name string }

// document is the part of format 4 that we read, and what tells its lookalikes apart.
type document struct {
	Version   *int              `json:"version"`
	Lineage   string            `json:"lineage"`
	Outputs   map[string]output `json:"outputs"`
	Resources []struct {
		Module    string   `json:"module"`
		Mode      string   `json:"mode"`
		Type      string   `json:"type"`
		Name      string   `json:"name"`
		Instances []object `json:"instances"`
	} `json:"resources"`

	EncryptionVersion string    `json:"encryption_version"`
	FormatVersion     string    `json:"format_version"`
	Backend           *struct{} `json:"backend"`
}

type output struct {
	Value     json.RawMessage `json:"value"`
	Type      json.RawMessage `json:"type"`
	Sensitive bool            `json:"sensitive"`
}

// An object is a resource instance's current object, or a deposed one.
type object struct {
	IndexKey      json.RawMessage `json:"index_key"`
	Deposed       string          `json:"deposed"`
	SchemaVersion int64           `json:"schema_version"`
	Attributes    json.RawMessage `json:"attributes"`
	Sensitive     json.RawMessage `json:"sensitive_attributes"`
}

// ErrEncrypted is the error for a state that only OpenTofu can read.
var ErrEncrypted = errors.New("it is encrypted")

// Parse reads format 4, and takes no text at all for no state, as Terraform does.
// origin is a phrase such as "the file x.tfstate". changes may be nil.
func Parse(data []byte, origin string, changes *nfc.Changes) (*State, error) {
	s := &State{origin: origin, changes: changes, exists: len(bytes.TrimSpace(data)) > 0}
	if !s.exists {
		return s, nil
	}
	var doc document
	if err := Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	if err := doc.checkFormat(); err != nil {
		return nil, err
	}
	s.lineage, s.outputs, s.resources = doc.Lineage, doc.Outputs, make(map[resourceKey][]Instance, len(doc.Resources))
	for i, r := range doc.Resources {
		if r.Mode == "data" { // These are read afresh.
			continue
		}
		module, ok := canonicalModule(r.Module)
		if !ok || r.Mode != "managed" {
			return nil, fmt.Errorf("resource number %d has an invalid module or mode", i+1)
		}
		key := resourceKey{module, r.Type, r.Name}
		instances, err := s.currentInstances(r.Type, r.Instances)
		if _, repeated := s.resources[key]; repeated {
			err = errors.New("repeats an earlier one")
		}
		if err != nil {
			return nil, fmt.Errorf("resource number %d %w", i+1, err)
		}
		s.resources[key] = instances
	}
	return s, nil
}

// ParsePulled is [Parse] for the output of `state pull`. Where most backends have
// no state, that is an empty one with no lineage.
func ParsePulled(data []byte, origin string, changes *nfc.Changes) (*State, error) {
	s, err := Parse(data, origin, changes)
	if err == nil && s.lineage == "" && len(s.outputs)+len(s.resources) == 0 {
		s.exists = false
	}
	return s, err
}

// Unmarshal reads JSON that holds secrets. It gives only the place of an error,
// since the decoder's own words quote the text.
func Unmarshal(data []byte, into any) error {
	if !utf8.Valid(data) { // The decoder would silently replace such bytes.
		return errors.New("it is not text in UTF-8")
	}
	err := json.Unmarshal(data, into)
	line := func(offset int64) int { return bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) + 1 }
	if at, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not valid JSON at line %d; it may be cut short, or being written", line(max(at.Offset-1, 0)))
	} else if at, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d has a value of the wrong type for a state", line(at.Offset))
	}
	return err
}

func (d *document) checkFormat() error {
	switch {
	case d.EncryptionVersion != "":
		return ErrEncrypted
	case d.Version == nil && d.FormatVersion != "":
		return errors.New("it is the output of `show -json`; use that of `state pull`")
	case d.Version == nil:
		return errors.New(`it is not a state, since it has no "version"`)
	case d.Backend != nil && *d.Version != 4:
		return errors.New("it is init's record of a backend, and not a state")
	case *d.Version < 4:
		return fmt.Errorf("it has the old format %d; `terraform state pull` prints it in format 4", *d.Version)
	case *d.Version > 4:
		return fmt.Errorf("it has format %d, and this version of tflease reads format 4", *d.Version)
	}
	return nil
}

// canonicalModule spells a module instance's address as addrs does. Parsing is
// slow, and needed only where a key may be escaped in another way.
func canonicalModule(text string) (string, bool) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' || r == '$' || r == '%' }) {
		return text, true
	}
	addr, diags := addrs.ParseAbsResourceInstance(text + ".any.resource")
	return addr.Module.String(), !diags.HasErrors()
}

func (s *State) currentInstances(typeName string, objects []object) ([]Instance, error) {
	var instances []Instance
	for i := range objects {
		if objects[i].Deposed != "" {
			continue
		}
		key, ok := parseKey(objects[i].IndexKey)
		if !ok {
			return nil, errors.New("has an index_key that is neither a string nor a whole number")
		}
		instances = append(instances, Instance{Key: key, typeName: typeName, object: &objects[i], changes: s.changes})
	}
	sortByKey(instances)
	for i := 1; i < len(instances); i++ {
		if instances[i].Key == instances[i-1].Key {
			return nil, errors.New("has two instances with the same key")
		}
	}
	return instances, nil
}

func sortByKey(instances []Instance) {
	slices.SortFunc(instances, func(a, b Instance) int {
		return addrs.ResourceInstance{Key: a.Key}.Compare(addrs.ResourceInstance{Key: b.Key})
	})
}

func parseKey(text json.RawMessage) (addrs.InstanceKey, bool) {
	if text == nil || string(text) == "null" {
		return addrs.NoKey, true
	}
	if index, err := strconv.Atoi(string(text)); err == nil {
		return addrs.IntKey(index), index >= 0
	}
	var name string
	err := json.Unmarshal(text, &name)
	return addrs.StringKey(cty.NormalizeString(name)), err == nil
}

// Instances returns the current objects of a managed resource, ordered by key.
// The caller must not change the slice.
func (s *State) Instances(module addrs.ModuleInstance, r addrs.Resource) []Instance {
	return s.resources[resourceKey{module.String(), r.Type, r.Name}]
}

// NotApplied is the error for a resource or instance that s does not have.
func (s *State) NotApplied(addr string) hcl.Diagnostics {
	where := "is not in the state in"
	if !s.exists {
		where = "has no value, since there is no state in"
	}
	return diag.Errorf(nil, "Resource not in state",
		"%s %s %s. tflease creates nothing: apply the configuration first, with `terraform apply` or `tofu apply`.", addr, where, s.origin)
}

// outputValues returns the root module's outputs. One that is sensitive there is
// not so for Terraform's terraform_remote_state, and is only concealed.
func (s *State) outputValues() (map[string]cty.Value, error) {
	values := make(map[string]cty.Value, len(s.outputs))
	for name, o := range s.outputs {
		s.changes.NoteSource("a remote state", string(o.Value))
		v, err := stored.Decode(fmt.Appendf(nil, `{"type":%s,"value":%s}`, o.Type, o.Value), cty.DynamicPseudoType)
		if err != nil {
			return nil, fmt.Errorf("its output %q %w", name, err)
		}
		if o.Sensitive {
			v = v.Mark(marks.Concealed)
		}
		values[name] = v
	}
	return values, nil
}
