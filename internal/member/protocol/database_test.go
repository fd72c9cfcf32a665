package protocol

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func mebibytes(size, inUse, quota int64) Database {
	return Database{size << 20, inUse << 20, quota << 20}
}

func TestWhenADatabaseIsWarnedOfAndDefragmented(t *testing.T) {
	for database, want := range map[Database][2]bool{
		mebibytes(99, 1, 1000):    {false, false},
		mebibytes(100, 55, 1000):  {false, true},
		mebibytes(100, 56, 1000):  {false, false},
		mebibytes(799, 600, 1000): {false, false},
		mebibytes(800, 700, 1000): {true, true},
		mebibytes(800, 701, 1000): {true, false},
		mebibytes(9000, 8000, 0):  {false, false},
	} {
		require.Equal(t, want, [2]bool{database.IsNearlyFull(), database.NeedsDefragmenting()}, "%+v", database)
	}
}

func TestAReportStandsUntilTheSizesHaveReallyChanged(t *testing.T) {
	reported := mebibytes(795, 700, 1000)
	require.True(t, mebibytes(799, 709, 1000).IsCloseTo(reported))
	for _, changed := range []Database{mebibytes(800, 709, 1000), mebibytes(795, 690, 1000), mebibytes(795, 700, 1001)} {
		require.False(t, changed.IsCloseTo(reported), "%+v", changed)
	}
	require.False(t, mebibytes(1, 1, 0).IsCloseTo(Database{}))
}
