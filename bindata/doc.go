// Package bindata embeds planeguard's YAML assets. An operator that vendors a controller finds its CRD here.
package bindata
