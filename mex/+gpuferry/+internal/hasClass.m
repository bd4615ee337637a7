function answer = hasClass(name)
    % HASCLASS Whether this installation has a class that comes with a toolbox or a later release.
    %   Those that were found are remembered, since a model asks once for each of its arrays.

    persistent found
    answer = any(strcmp(name, found));
    if ~answer && ~any(exist(name) == [0 1 7]) %#ok<EXIST> nothing, a variable or a folder
        found = [found, {name}];
        answer = true;
    end
end
