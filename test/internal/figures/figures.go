// Package figures prints a benchmark's samples side by side with the peer's.
package figures

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// Row is one measure. Peer is empty where the peer has nothing to compare.
type Row struct {
	Measure    string
	Peer, Ours []float64
}

// Print writes each row's medians, with their ranges, and the ratio of ours to the peer's.
func Print(peer string, rows ...Row) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nMEASURE\t%s\tPLANEGUARD\tRATIO\n", strings.ToUpper(peer))
	for _, row := range rows {
		ratio := "-"
		if len(row.Peer) > 0 && median(row.Peer) > 0 {
			ratio = fmt.Sprintf("%.3f", median(row.Ours)/median(row.Peer))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.Measure, describe(row.Peer), describe(row.Ours), ratio)
	}
	fmt.Fprintln(table)
	_ = table.Flush() // There is nowhere to report a broken standard output.
}

func describe(samples []float64) string {
	switch len(samples) {
	case 0:
		return "-"
	case 1:
		return fmt.Sprintf("%.4g", samples[0])
	}
	return fmt.Sprintf("%.4g (%.4g to %.4g, n=%d)", median(samples), slices.Min(samples), slices.Max(samples), len(samples))
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
