// Package generated is the parent of the clientset, informers and listers of the planeguard.dev API,
// and has their examples. They work as client-go's do.
package generated
