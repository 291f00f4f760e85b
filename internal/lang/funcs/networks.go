package funcs

import (
	"math/big"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// The library's network functions stop at 32 new bits and 64-bit numbers, too few
// for IPv6, and refuse the leading zeros that Terraform reads as decimal.

var leadingZeros = regexp.MustCompile(`(^|[.:/])0+([[:xdigit:]])`)

// mappedAddress refuses an IPv6 address that stands for an IPv4 one. Terraform
// takes it now for the one and now for the other, with results that fit neither.
func mappedAddress() *fault {
	return unsupportedf("an IPv4-mapped IPv6 address is not supported; use the IPv4 form")
}

func parsePrefix(arg int, text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(leadingZeros.ReplaceAllString(text, "$1$2"))
	if err != nil {
		return prefix, faultf(arg, "not an address prefix in CIDR notation").quoting("%q", text)
	}
	if prefix.Addr().Is4In6() {
		return prefix, mappedAddress()
	}
	return prefix.Masked(), nil
}

// span is the number of addresses under a prefix of the given length in p's family.
func span(p netip.Prefix, bits int) *big.Int {
	return new(big.Int).Lsh(big.NewInt(1), uint(p.Addr().BitLen()-bits))
}

// addressAt returns p's address number n, or the error outside if it has none.
func addressAt(p netip.Prefix, n *big.Int, outside error) (netip.Addr, error) {
	if n.Sign() < 0 || n.Cmp(span(p, p.Bits())) >= 0 {
		return netip.Addr{}, outside
	}
	raw := p.Addr().AsSlice()
	sum := new(big.Int).SetBytes(raw)
	addr, _ := netip.AddrFromSlice(sum.Add(sum, n).FillBytes(raw)) // raw has the length of an address
	if addr.Is4In6() {
		return addr, mappedAddress()
	}
	return addr, nil
}

// extended returns the length of p with args[i] more bits, at least least.
func extended(p netip.Prefix, args []cty.Value, i int, least int64) (int, error) {
	n, err := wholeNumber(args, i)
	switch {
	case err != nil:
		return 0, err
	case n.Cmp(big.NewInt(least)) < 0:
		return 0, faultf(i, "must be at least %d", least)
	case n.Cmp(big.NewInt(int64(p.Addr().BitLen()-p.Bits()))) > 0:
		return 0, faultf(i, "makes the prefix longer than an address")
	}
	return p.Bits() + int(n.Int64()), nil
}

// prefixFunc makes a function of a prefix and some numbers.
func prefixFunc(result cty.Type, numbers []string, rest *function.Parameter, call func(netip.Prefix, []cty.Value) (cty.Value, error)) function.Function {
	params := stringParams("prefix")
	for _, name := range numbers {
		params = append(params, function.Parameter{Name: name, Type: cty.Number})
	}
	return typedFunc(result, params, rest, func(args []cty.Value) (cty.Value, error) {
		p, err := parsePrefix(0, args[0].AsString())
		if err != nil {
			return cty.NilVal, err
		}
		return call(p, args)
	})
}

var cidrHostFunc = prefixFunc(cty.String, []string{"hostnum"}, nil, func(p netip.Prefix, args []cty.Value) (cty.Value, error) {
	n, err := wholeNumber(args, 1)
	if err != nil {
		return cty.NilVal, err
	}
	if n.Sign() < 0 {
		n.Add(n, span(p, p.Bits()))
	}
	addr, err := addressAt(p, n, faultf(1, "the prefix has no host with that number"))
	return cty.StringVal(addr.String()), err
})

var cidrSubnetFunc = prefixFunc(cty.String, []string{"newbits", "netnum"}, nil, func(p netip.Prefix, args []cty.Value) (cty.Value, error) {
	if args[1].AsBigFloat().Sign() < 0 || args[2].AsBigFloat().Sign() < 0 { // Terraform may give a prefix outside p
		return cty.NilVal, unsupportedf("the new bits and the subnet's number must not be negative")
	}
	bits, err := extended(p, args, 1, 0)
	if err != nil {
		return cty.NilVal, err
	}
	n, err := wholeNumber(args, 2)
	if err != nil {
		return cty.NilVal, err
	}
	addr, err := addressAt(p, n.Mul(n, span(p, bits)), faultf(2, "the new bits allow no subnet with that number"))
	return cty.StringVal(netip.PrefixFrom(addr, bits).String()), err
})

var cidrSubnetsFunc = prefixFunc(cty.List(cty.String), nil, &function.Parameter{Name: "newbits", Type: cty.Number},
	func(p netip.Prefix, args []cty.Value) (cty.Value, error) {
		if len(args) == 1 {
			return cty.ListValEmpty(cty.String), nil
		}
		var subnets []cty.Value
		next := new(big.Int)
		for i := 1; i < len(args); i++ {
			bits, err := extended(p, args, i, 1)
			if err != nil {
				return cty.NilVal, err
			}
			// A subnet starts at a multiple of its size.
			size := span(p, bits)
			gap := new(big.Int).Neg(next)
			addr, err := addressAt(p, next.Add(next, gap.Mod(gap, size)), faultf(i, "the prefix has no room left for this subnet"))
			if err != nil {
				return cty.NilVal, err
			}
			subnets = append(subnets, cty.StringVal(netip.PrefixFrom(addr, bits).String()))
			next.Add(next, size)
		}
		return cty.ListVal(subnets), nil
	})

func cidrNetmask(args []string) (string, error) {
	p, err := parsePrefix(0, args[0])
	if err != nil {
		return "", err
	}
	if !p.Addr().Is4() {
		return "", faultf(0, "only an IPv4 prefix has a netmask")
	}
	return net.IP(net.CIDRMask(p.Bits(), 32)).String(), nil
}

var cidrContainsFunc = typedFunc(cty.Bool, stringParams("containing_prefix", "contained_ip_or_prefix"), nil,
	func(args []cty.Value) (cty.Value, error) {
		outer, err := parsePrefix(0, args[0].AsString())
		if err != nil {
			return cty.NilVal, err
		}
		text := args[1].AsString()
		switch {
		case strings.Contains(text, "/"):
		case strings.Contains(text, ":"):
			text += "/128"
		default:
			text += "/32"
		}
		inner, err := parsePrefix(1, text)
		if inner.Addr().Is4In6() {
			return cty.NilVal, err
		}
		if err != nil {
			return cty.NilVal, faultf(1, "not an address or a prefix").quoting("%q", args[1].AsString())
		}
		if inner.Addr().Is4() != outer.Addr().Is4() {
			return cty.NilVal, faultf(1, "cannot compare IPv4 with IPv6")
		}
		return cty.BoolVal(inner.Bits() >= outer.Bits() && outer.Contains(inner.Addr())), nil
	})
