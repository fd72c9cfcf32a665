// Package message keeps the text of conditions and events short, printable and stable.
package message

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"
)

const (
	maxItems = 10
	maxRunes = 600
)

// Lines sorts the items, drops repeats and puts the first ten on a line each.
func Lines(items []string) string {
	return join(items, "\n")
}

// List sorts the items, drops repeats and joins the first ten with commas.
func List(items []string) string {
	return join(items, ", ")
}

func join(items []string, separator string) string {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if extra := len(items) - maxItems; extra > 0 {
		items = append(items[:maxItems], fmt.Sprintf("and %d more", extra))
	}
	return strings.Join(items, separator)
}

// Clip turns text from elsewhere, such as a webhook's answer, into one bounded line with no control characters.
func Clip(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxRunes {
		return string(line[:maxRunes]) + "…"
	}
	return string(line)
}

// HTTPStatus names a code in our own words, since the server's may be a tenant's.
func HTTPStatus(code int32) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(int(code))))
}

// Bytes returns a size in mebibytes, or "-" for zero.
func Bytes(size int64) string {
	const mebibyte = 1 << 20
	switch {
	case size == 0:
		return "-"
	case size < 10*mebibyte:
		return fmt.Sprintf("%.2f MiB", float64(size)/mebibyte)
	}
	return fmt.Sprintf("%d MiB", size/mebibyte)
}
