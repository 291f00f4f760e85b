package discover

import (
	"errors"
	"fmt"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
)

// defaultHosts are what Terraform and OpenTofu take a source without a host to mean.
var defaultHosts = []string{"registry.terraform.io", "registry.opentofu.org"}

// A Source is a provider's address, in its normal form.
type Source struct {
	Host      string // "" stands for either default registry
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
	return strings.TrimPrefix(s.Host+"/"+s.Namespace+"/"+s.Type, "/")
}

// meanings returns the full addresses that s may stand for.
func (s Source) meanings() []Source {
	if s.Host != "" {
		return []Source{s}
	}
	var all []Source
	for _, host := range defaultHosts {
		all = append(all, Source{host, s.Namespace, s.Type})
	}
	return all
}
