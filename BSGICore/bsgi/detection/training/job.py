Trained = train_detector = None
