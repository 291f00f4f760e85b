// Command terraform-provider-fake is a provider plugin that misbehaves on
// request. Package fakeprovider describes it.
package main

import "github.com/tflease/tflease/internal/fakeprovider"

func main() { fakeprovider.Serve() }
