// Package registry has the addresses by which Terraform and OpenTofu know providers.
package registry

import (
	"errors"
	"fmt"
	"path"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
)

// The hosts that each tool takes a source without a host to mean.
const (
	Terraform = "registry.terraform.io"
	OpenTofu  = "registry.opentofu.org"
)

// A Source is a provider's address, in its normal form.
type Source struct {
	Host      string // in Punycode; "" stands for either default registry
	Namespace string
	Type      string
}

// ParseSource reads [[HOST/]NAMESPACE/]TYPE. The default namespace is hashicorp.
func ParseSource(text string) (Source, error) {
	addr, err := tfaddr.ParseProviderSource(text)
	if parseErr, ok := errors.AsType[*tfaddr.ParserError](err); ok {
		err = errors.New(parseErr.Detail)
	}
	if err != nil {
		return Source{}, fmt.Errorf("%q is not a provider source address: %w", text, err)
	}
	src := Source{Namespace: addr.Namespace, Type: addr.Type}
	if !addr.HasKnownNamespace() || addr.IsLegacy() {
		src.Namespace = "hashicorp"
	}
	if strings.Count(text, "/") == 2 {
		src.Host = addr.Hostname.String()
	}
	return src, nil
}

// String gives the address, with a host only if it has one.
func (s Source) String() string {
	return path.Join(s.DisplayHost(), s.Namespace, s.Type)
}

// DisplayHost is the host in Unicode, as people and Terraform's folders spell it.
func (s Source) DisplayHost() string { return svchost.ForDisplay(s.Host) }

// Key gives the same address for the same provider in either default registry.
func (s Source) Key() Source {
	if s.Host == Terraform || s.Host == OpenTofu {
		s.Host = ""
	}
	return s
}

// FullAddresses returns the full addresses that s may stand for.
func (s Source) FullAddresses() []Source {
	if s.Host != "" || s.Namespace == "" { // A provider from a flat plugin folder has only a type.
		return []Source{s}
	}
	return []Source{{Terraform, s.Namespace, s.Type}, {OpenTofu, s.Namespace, s.Type}}
}
