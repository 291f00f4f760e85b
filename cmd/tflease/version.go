package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version, if set with -ldflags "-X main.version=...", replaces the module's
// version in the build information.
var version string

func versionText() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return describeBuild(version, info)
}

func describeBuild(override string, info *debug.BuildInfo) string {
	text := fmt.Sprintf("tflease %s\nbuilt with %s for %s/%s\n",
		cmp.Or(override, info.Main.Version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if revision := settings["vcs.revision"]; revision != "" {
		text += fmt.Sprintf("from commit %s of %s", revision, settings["vcs.time"])
		if settings["vcs.modified"] == "true" {
			text += ", with changes"
		}
		text += "\n"
	}
	return text
}
