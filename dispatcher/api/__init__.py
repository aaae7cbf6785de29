"""The roadstead.io/v1alpha1 types. The CRDs are generated from them."""
