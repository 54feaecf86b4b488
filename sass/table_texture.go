package sass

var textureEntries = []entry{}
