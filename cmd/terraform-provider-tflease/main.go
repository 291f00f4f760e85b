// Terraform-provider-tflease is tflease's built-in provider, as a plugin for
// Terraform and OpenTofu. docs/builtin.md says how to install it.
package main

import "github.com/tflease/tflease/internal/builtin"

func main() { builtin.Serve() }
