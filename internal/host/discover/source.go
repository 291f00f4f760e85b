package discover

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
)

// defaultHosts are what Terraform and OpenTofu take a source without a host to mean.
var defaultHosts = []string{"registry.terraform.io", "registry.opentofu.org"}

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
	return path.Join(s.displayHost(), s.Namespace, s.Type)
}

// displayHost is the host in Unicode, as people and Terraform's folders spell it.
func (s Source) displayHost() string { return svchost.ForDisplay(s.Host) }

// Key gives the same address for the same provider in either default registry.
func (s Source) Key() Source {
	if slices.Contains(defaultHosts, s.Host) {
		s.Host = ""
	}
	return s
}

// fullAddresses returns the full addresses that s may stand for.
func (s Source) fullAddresses() []Source {
	if s.Host != "" || s.Namespace == "" { // The latter is a type from a flat folder.
		return []Source{s}
	}
	var all []Source
	for _, host := range defaultHosts {
		all = append(all, Source{host, s.Namespace, s.Type})
	}
	return all
}
