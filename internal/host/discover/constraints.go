package discover

import (
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/mod/semver"
)

// A version is MAJOR.MINOR.PATCH[-PRERELEASE][+BUILD].
type version string

var versionSyntax = regexp.MustCompile(`^0*(\d+)(?:\.0*(\d+))?(?:\.0*(\d+))?([-+].*)?$`)

// parseVersion fills in the numbers that are left out, and says how many were given.
func parseVersion(text string) (v version, given int, ok bool) {
	m := versionSyntax.FindStringSubmatch(text)
	if m == nil {
		return "", 0, false
	}
	numbers := m[1:4]
	for i := range numbers {
		if numbers[i] == "" {
			numbers[i] = "0"
		} else {
			given++
		}
	}
	v = version(strings.Join(numbers, ".") + m[4])
	return v, given, semver.IsValid(v.semver())
}

func (v version) semver() string            { return "v" + string(v) }
func (v version) compare(other version) int { return semver.Compare(v.semver(), other.semver()) }

// A Constraint is one operator and version.
//
// hashicorp/go-version is not used for it, since Terraform's rules for providers
// differ: there "~> 1" stops short of 2, and only "=" admits a prerelease.
type Constraint struct {
	op    string
	bound version
	given int // numbers written in bound
	text  string
}

// Constraints must all hold. None at all admit any release.
type Constraints []Constraint

var constraintSyntax = regexp.MustCompile(`^(~>|>=|<=|!=|=|>|<|)\s*(.*)$`)

// ParseConstraints reads a list such as ">= 1.2, != 1.4.0, < 2".
func ParseConstraints(text string) (Constraints, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	var all Constraints
	for part := range strings.SplitSeq(text, ",") {
		c, ok := Constraint{text: strings.TrimSpace(part)}, false
		if m := constraintSyntax.FindStringSubmatch(c.text); m != nil {
			c.op = m[1]
			c.bound, c.given, ok = parseVersion(m[2])
		}
		if !ok {
			return nil, fmt.Errorf(`%q is not a version constraint: write a version such as 1.2.0, `+
				`after one of =, !=, >, >=, <, <= and ~>, with commas between constraints`, c.text)
		}
		all = append(all, c)
	}
	return all, nil
}

// String gives the constraints as they were written.
func (cs Constraints) String() string {
	texts := make([]string, len(cs))
	for i, c := range cs {
		texts[i] = c.text
	}
	return strings.Join(texts, ", ")
}

func (c Constraint) holds(v version) bool {
	order := v.compare(c.bound)
	switch c.op {
	case "!=":
		return order != 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case "~>":
		fixed := semver.Major
		if c.given == 3 {
			fixed = semver.MajorMinor
		}
		return order >= 0 && fixed(v.semver()) == fixed(c.bound.semver())
	}
	return order == 0
}

// hold reports whether v is within every constraint.
func (cs Constraints) hold(v version) bool {
	for _, c := range cs {
		if !c.holds(v) {
			return false
		}
	}
	return true
}

// admit reports whether v may be chosen. A prerelease must be asked for by name.
func (cs Constraints) admit(v version) bool {
	named := semver.Prerelease(v.semver()) == ""
	for _, c := range cs {
		named = named || c.op == "" || c.op == "="
	}
	return named && cs.hold(v)
}
