//go:build unix

package main

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tflease/tflease/internal/fakeprovider"
	"github.com/tflease/tflease/provider"
)

// programs are what the test binary can be, by the name that it is run under. As
// tflease, it is also the guardian and the built-in provider.
var programs = map[string]func(){
	"tflease":                 main,
	"terraform-provider-fake": fakeprovider.Serve,
	"default-signals":         defaultSignals,
	"probe":                   probe,
}

func TestMain(m *testing.M) {
	provider.Guard()
	// The scripts mostly wait, so more of them than cores can run at once. The race
	// detector makes each of their processes several times as costly.
	perCore := 8
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		perCore = 2
	}
	_ = flag.Set("test.parallel", strconv.Itoa(perCore*runtime.GOMAXPROCS(0)))
	testscript.Main(m, programs)
}
