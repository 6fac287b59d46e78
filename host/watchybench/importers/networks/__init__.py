"""Neural networks, from ONNX, scikit-learn and TMVA. Each importer lists layers, and `chain` folds them."""
