// Package addrs names resources and their instances as Terraform does, as in
//
//	module.db["eu"].ephemeral.vault_token.app[0]
//
// Every type is an immutable value that works with == and as a map key, and
// has a total order. An address is built from its parts and taken apart again
// without parsing. Nothing here blocks, and only parsing fails.
//
// What String prints parses back to the same address, provided that its names
// are HCL identifiers, its integer keys are not negative and its string keys
// are valid UTF-8 in normal form C, which is the form that go-cty gives strings.
package addrs
