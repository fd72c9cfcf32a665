// Package conditional tells a controller whether its objects should exist.
//
// "Do not create" is not "delete". A controller asks two questions, and removes its objects only on a clear
// yes to the second, so an unsynced cache or an upgrade in progress cannot take protection away.
package conditional
