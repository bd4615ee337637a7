function value = wrapValue(form, kind, content, detail)
    % WRAPVALUE Make a value that the gateway can't, from what unwrapValue gives.
    %   Any program can write KIND, so it only ever chooses among the cases here. Where it is
    %   unknown, doesn't fit the content, or names a class that this installation lacks, the value
    %   stays plain.

    words = {};
    if strncmp(kind, 'matlab:', 7)
        words = regexp(kind(8:end), ':', 'split');
    end
    words(end + 1:3) = {''};
    value = content;
    if strcmp(form, 'sparse')
        value = asSparse(content{:}, detail);
    elseif strcmp(form, 'map')
        value = gpuferry.internal.wrapMap(words, detail, content);
    elseif strcmp(words{1}, 'char')
        value = asChar(content, str2double(words(2:end)));
    elseif ~any(strcmp(words{1}, {'string', 'missing', 'dlarray'})) || ...
            ~gpuferry.internal.hasClass(words{1})
        return
    elseif strcmp(words{1}, 'string')
        value = asString(content);
    elseif strcmp(words{1}, 'missing')
        value = missing;
    elseif any(strcmp(classOf(content), {'single', 'double', 'logical'}))
        value = asDlarray(content, words{2});
    end
end

function name = classOf(array)
    name = class(array);
    if strcmp(name, 'gpuArray')
        name = classUnderlying(array);
    end
end

function value = asChar(rows, extents)
    % Octave counts a row's bytes and MATLAB its characters, so the size may no longer fit.
    value = rows;
    if iscellstr(rows)
        value = char(rows);
    end
    if prod(extents) == numel(value)
        value = reshape(value, extents);
    end
end

function value = asString(texts)
    if ischar(texts)
        texts = {texts};
    elseif ~iscell(texts)
        texts = {missing};
    end
    value = string(texts);
end

function value = asDlarray(array, labels)
    if isempty(labels)
        value = dlarray(array);
    else
        labels(end + 1:numel(size(array))) = 'U'; % cat can add dimensions
        value = dlarray(array, labels);
    end
end

function value = asSparse(indices, entries, extents)
    name = classOf(entries);
    if ~any(strcmp(name, {'double', 'logical'})) && ~(strcmp(name, 'single') && hasSparseSingle())
        entries = double(entries);
    end
    indices = double(indices) + 1;
    columns = 1;
    if size(indices, 1) == 2
        columns = indices(2, :);
    end
    value = sparse(indices(1, :), columns, reshape(entries, 1, []), extents(1), extents(2));
end

function answer = hasSparseSingle()
    try
        answer = isa(sparse(single(1)), 'single');
    catch
        answer = false;
    end
end
