package discover

import (
	"fmt"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	"github.com/apparentlymart/go-versions/versions/constraints"
)

// Constraints must all hold. None at all admit any release.
type Constraints []constraint

type constraint struct {
	spec constraints.SelectionSpec
	text string
}

// ParseConstraints reads a list such as ">= 1.2, != 1.4.0, < 2".
func ParseConstraints(text string) (Constraints, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var all Constraints
	for part := range strings.SplitSeq(text, ",") {
		part = strings.Join(strings.Fields(part), " ")
		spec, ok := parse(constraints.ParseRubyStyle, part)
		if !ok || !strings.ContainsAny(part, "0123456789") { // The parser takes a lone operator for one on 0.
			return nil, fmt.Errorf(`%q is not a version constraint: write a version such as 1.2.0, `+
				`after one of =, !=, >, >=, <, <= and ~>, with commas between constraints`, part)
		}
		all = append(all, constraint{spec, part})
	}
	return all, nil
}

func parseVersion(text string) (versions.Version, bool) { return parse(versions.ParseVersion, text) }

// parse calls one of go-versions' parsers, which panic on a number over 64 bits.
func parse[T any](parser func(string) (T, error), text string) (result T, ok bool) {
	defer func() { _ = recover() }()
	result, err := parser(text)
	return result, err == nil
}

// String gives the constraints as they were written.
func (cs Constraints) String() string {
	texts := make([]string, len(cs))
	for i, c := range cs {
		texts[i] = c.text
	}
	return strings.Join(texts, ", ")
}

func (cs Constraints) spec() (all constraints.IntersectionSpec) {
	for _, c := range cs {
		all = append(all, c.spec)
	}
	return all
}

// hold reports whether v is within every constraint.
func (cs Constraints) hold(v versions.Version) bool {
	return len(cs) == 0 || versions.MeetingConstraintsExact(cs.spec()).Has(v)
}

// admit reports whether v may be chosen. A prerelease must be asked for by name.
func (cs Constraints) admit(v versions.Version) bool {
	if len(cs) == 0 {
		return v.Prerelease == ""
	}
	return versions.MeetingConstraints(cs.spec()).Has(v)
}
