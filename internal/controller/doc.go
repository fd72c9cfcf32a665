// Package controller holds what all of planeguard's controllers share.
package controller
