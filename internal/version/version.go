// Package version names this build.
package version

import "runtime/debug"

// release is set by the linker in a release build.
var release string

// String is the release's name, or the module's version under "go install", or "devel".
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
