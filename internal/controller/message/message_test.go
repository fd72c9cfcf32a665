package message

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListIsSortedAndBounded(t *testing.T) {
	require.Equal(t, "a, b", List([]string{"b", "a", "b"}))
	require.Equal(t, "a, b, c, d, e, f, g, h, i, j, and 2 more", List(strings.Split("lkjihgfedcba", "")))
}

func TestClipGivesOnePrintableLine(t *testing.T) {
	require.Equal(t, "a b [2J é", Clip(" a\r\n\tb\x1b[2J\u202e é"))
	require.Equal(t, strings.Repeat("é", 600)+"…", Clip(strings.Repeat("é", 601)))
}
