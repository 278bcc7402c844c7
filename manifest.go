// Package retrial holds the files at the root of the repository that the program needs.
package retrial

import _ "embed" // for the manifest

//go:embed app.yml
var manifest string

// Manifest returns app.yml, the GitHub App's manifest.
func Manifest() []byte { return []byte(manifest) }
